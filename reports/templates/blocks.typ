// One function for each kind of block in reports/content/blocks.py.
#import "style.typ": *

// What is short stays on one page. What is long must be free to break, or its end would run off the page.
#let is-long(data, limit: 900) = {
  let encoded = json.encode(data, pretty: false)
  encoded.len() > limit or encoded.split("\\n").len() > 16
}

// A table or a plot names its requirement, which may have begun on an earlier page.
#let titled(item, title) = [#if "owner" in item and item.owner.len() <= 24 { text(weight: 400, fill: muted)[#item.owner · ] }#title]

#let facts(item) = block(above: 7pt, below: 7pt, breakable: is-long(item.rows), {
  set text(size: 8.5pt)
  grid(
    columns: (27mm, 1fr),
    inset: (y: 2.8pt),
    ..item.rows.map(((name, value)) => (text(fill: muted, name), inline(value))).flatten(),
  )
})

#let measures(item) = block(above: 7pt, below: 9pt, {
  set text(size: 8.5pt)
  let entry((name, value, interval)) = [#name #h(1fr) #box(text(weight: 600, value))#if interval != "" [
      #box(text(size: 7.5pt, fill: muted, interval))]]
  grid(
    columns: (1fr,) * if item.rows.any(row => row.last() != "" or row.first().len() > 22) { 2 } else { 3 },
    gutter: 2pt,
    ..item.rows.map(row => grid.cell(fill: wash, inset: (x: 5pt, y: 4pt), entry(row))),
  )
})

#let data-table(item) = {
  if item.title != "" { subtitle(titled(item, item.title)) }
  for part in item.parts {
    set text(size: 8.5pt)
    set par(leading: 0.5em)
    set table.cell(breakable: part.cells.any(is-long.with(limit: 400)))
    let small = part.cells.len() <= 16 * part.columns.len() and not part.cells.any(is-long.with(limit: 60))
    let after-number(x) = x > 0 and part.numeric.at(x - 1) and not part.numeric.at(x)
    block(above: 8pt, breakable: not small, table(
      columns: part.widths.map(width => width * 1fr),
      align: part.numeric.map(numeric => if numeric { right } else { left }),
      inset: (x, _) => (left: if after-number(x) { 9pt } else { 4pt }, right: 4pt, y: 4.4pt),
      stroke: (_, y) => (bottom: if y == 0 { 0.6pt + navy } else { 0.35pt + rule }),
      fill: (_, y) => if y == 0 { wash },
      table.header(..part.columns.map(name => text(weight: 600, fill: navy, name))),
      ..part.cells.map(inline),
    ))
  }
  note(item.note)
}

// A label is aligned in a line wider than any plot, whose start, middle or end is at the label's place.
#let plot-label(item) = {
  let (side, shift) = (start: (left, 0pt), middle: (center, -300pt), end: (right, -600pt)).at(item.anchor)
  let body = place(side + horizon, text(fill: rgb(item.colour), item.text))
  let line = place(dx: shift, block(width: 600pt, height: 0pt, body))
  place(dx: item.x * 1pt, dy: item.y * 1pt, if item.angle == 0 { line } else { rotate(item.angle * 1deg, block(width: 0pt, line)) })
}

#let picture(item, description) = block(width: item.width * 1pt, height: item.height * 1pt, spacing: 0pt, breakable: false, {
  set text(size: 7.5pt)
  place(image(bytes(item.svg), format: "svg", width: 100%, alt: description))
  pdf.artifact(item.labels.map(plot-label).join())
})

#let figures(item) = block(above: 12pt, below: 10pt, breakable: is-long(item.figures.map(one => one.title + one.note)), grid(
  columns: (1fr,) * item.figures.len(),
  column-gutter: 12pt,
  ..item.figures.map(figure => {
    block(below: 3pt, sticky: true, text(size: 9pt, weight: 600, fill: navy, titled(item, figure.title)))
    if figure.picture != none { picture(figure.picture, "Plot: " + figure.title) }
    note(figure.note)
  }),
))

#let bullets(item) = {
  subtitle(titled(item, item.title))
  set text(size: 8.5pt)
  let entries = list(marker: text(fill: muted)[–], spacing: 5.5pt, ..item.entries.map(inline))
  block(breakable: is-long(item.entries), entries)
}

#let result-head(item, above) = {
  let colour = colours.at(item.status)
  block(
    width: 100%, above: above, below: 8pt, sticky: true, breakable: is-long(item.text),
    fill: wash, stroke: (left: 2.5pt + colour), inset: (x: 9pt, y: 8pt),
    {
      grid(
        columns: (1fr, auto),
        column-gutter: 8pt,
        align: horizon,
        [#heading(level: 2, numbering: none, outlined: false, bookmarked: true, item.id)#label(item.anchor)],
        [#text(size: 8.5pt, fill: muted, item.basis) #h(4pt) #badge(item.status)],
      )
      if item.text != "" { block(above: 7pt, item.text) }
    },
  )
  block(sticky: not is-long(item.reason))[#text(weight: 600, fill: colour)[Result.] #item.reason]
}

#let layouts = (
  paragraph: item => par(inline(item.text)),
  bullets: bullets,
  facts: facts,
  measures: measures,
  grid: data-table,
  figures: figures,
)

#let show-blocks(items) = for (index, item) in items.enumerate() {
  if item.kind == "result" {
    result-head(item, if index == 0 { 10pt } else { 22pt })
    show-blocks(item.blocks.map(part => (..part, owner: item.id)))
  } else {
    layouts.at(item.kind)(item)
  }
}
