// The decision page.
#import "style.typ": *

#let masthead(cover) = block(width: 100%, height: 39mm, {
  place(dx: -18mm, dy: -14mm, pdf.artifact(rect(width: 210mm, height: 53mm, fill: navy)))
  set text(fill: white)
  grid(
    columns: (auto, 1fr),
    align: (left, right),
    caption(fill: rgb("#b9cde4"))[Verification and validation report], text(size: 9pt, cover.organisation),
  )
  v(1fr)
  set par(leading: 0.45em)
  show title: set text(size: if cover.title.len() > 44 { 18pt } else { 23pt }, weight: 600)
  title(cover.title)
  block(above: 10pt, text(size: 9pt, fill: rgb("#b9cde4"))[Structured after #cover.standard])
  v(7mm)
})

#let decision(cover) = {
  let colour = colours.at(cover.status)
  block(width: 100%, above: 8mm, fill: colour.lighten(92%), stroke: (left: 4pt + colour), inset: (x: 13pt, y: 11pt), {
    caption[Decision]
    block(above: 8pt, below: 8pt, text(size: 18pt, weight: 600, fill: colour, cover.headline))
    cover.summary
  })
  block(above: 7pt, grid(
    columns: (1fr,) * cover.counts.len(),
    gutter: 5pt,
    ..cover.counts.map(((status, count)) => {
      let tint = if count > 0 { colours.at(status) } else { rule }
      block(width: 100%, fill: wash, stroke: (top: 1.5pt + tint), inset: 8pt, {
        text(size: 17pt, weight: 600, fill: if count > 0 { tint } else { muted.lighten(35%) }, str(count))
        block(above: 6pt, caption(status))
      })
    }),
  ))
}

#let part(name, body) = {
  block(width: 100%, above: 14pt, below: 2pt, stroke: (bottom: 0.6pt + navy), inset: (bottom: 4pt), caption(name, fill: navy))
  set grid(inset: (y: 3.3pt), column-gutter: 8pt)
  set block(spacing: 0pt)
  set text(size: 9pt)
  body
}

#let pairs(rows, width) = grid(
  columns: (width, 1fr),
  ..rows.map(((name, value)) => (text(fill: muted, inline(name)), inline(value))).flatten(),
)

#let signatures(signatories) = grid(
  columns: (1fr,) * 3,
  column-gutter: 14pt,
  ..signatories.map(((role, name)) => {
    let blank(name, height) = block(width: 100%, above: height, stroke: (top: 0.5pt + muted), inset: (top: 3pt), {
      text(size: 7pt, fill: muted, name)
    })
    block(above: 4pt, text(weight: 600, role))
    block(above: 9pt, height: 7pt, name)
    blank([Name], 3pt)
    blank([Signature and date], 27pt)
  }),
)

#let decision-page(cover) = page(header: none, margin: (top: 14mm), {
  masthead(cover)
  decision(cover)
  part[Identification][#pairs(cover.facts, 62mm)]
  part[Bound by SHA-256 to][#pairs(cover.hashes, 62mm)]
  for excerpt in cover.excerpts {
    part(excerpt.title, {
      grid(columns: (auto, auto, 1fr), ..excerpt.rows.flatten().map(inline))
      if excerpt.rest != "" { block(inset: (y: 3.3pt), text(fill: muted, excerpt.rest)) }
    })
  }
  v(1fr)
  part[Signatures][#signatures(cover.signatories)]
})
