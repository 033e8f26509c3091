// Colours, and the small pieces that the decision page and the sections share.

#let colours = json(bytes(sys.inputs.colours)).pairs().map(((status, colour)) => (status, rgb(colour))).to-dict()
#let navy = rgb("#14304f")
#let ink = rgb("#1b2430")
#let muted = rgb("#5b6675")
#let rule = rgb("#cfd5dd")
#let wash = rgb("#f1f4f8")
#let fallbacks = (
  "Source Sans Pro",
  "FiraGO",
  "Noto Sans",
  "Noto Sans Math",
  "Noto Sans Symbols",
  "Noto Sans Symbols2",
  "Noto Sans CJK JP",
  ..json(bytes(sys.inputs.fonts)),
)

#let caption(body, fill: muted) = text(size: 7.5pt, weight: 600, tracking: 0.5pt, fill: fill, upper(body))
#let subtitle(body) = block(above: 11pt, below: 5pt, sticky: true, text(weight: 600, fill: navy, body))
#let note(body) = if body != "" { block(above: 4pt, below: 8pt, text(size: 8pt, fill: muted, body)) }

#let badge(status) = box(
  fill: colours.at(status),
  radius: 2pt,
  inset: (x: 3.5pt),
  outset: (y: 2.4pt),
  text(size: 6.8pt, weight: 600, tracking: 0.3pt, fill: white, upper(status)),
)

#let styles = (
  "": body => body,
  strong: text.with(weight: 600),
  muted: text.with(fill: muted),
  alert: text.with(weight: 600, fill: colours.inconclusive),
  code: text.with(font: ("DejaVu Sans Mono", ..fallbacks), size: 7.2pt),
  command: text.with(font: ("DejaVu Sans Mono", ..fallbacks), size: 7.5pt),
  hash: text.with(font: ("DejaVu Sans Mono", ..fallbacks), size: 7pt),
)

#let is-badge(item) = item.style in colours

#let inline(item) = if type(item) == str {
  item
} else if type(item) == array {
  for (index, span) in item.enumerate() {
    if index > 0 { if is-badge(item.at(index - 1)) { "\u{a0}" } else if is-badge(span) { "; " } else { ", " } }
    inline(span)
  }
} else if is-badge(item) {
  badge(item.style)
} else if item.anchor != "" {
  [#styles.at(item.style)(item.text)#metadata(none)#label(item.anchor)]
} else if item.link == "" {
  styles.at(item.style)(item.text)
} else {
  link(label(item.link), text(fill: rgb("#1f5a96"), styles.at(item.style)(item.text)))
}
