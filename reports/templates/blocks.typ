// One function for each kind of block in reports/content/blocks.py.
#import "style.typ": *

#let facts(item) = block(above: 7pt, below: 7pt, {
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
  if item.title != "" { subtitle(item.title) }
  for part in item.parts {
    set text(size: 8.5pt)
    set par(leading: 0.5em)
    block(above: 6pt, table(
      columns: part.widths.map(width => width * 1fr),
      align: part.numeric.map(numeric => if numeric { right } else { left }),
      inset: (x: 4pt, y: 4.4pt),
      stroke: (_, y) => (bottom: if y == 0 { 0.6pt + navy } else { 0.35pt + rule }),
      fill: (_, y) => if y == 0 { wash },
      table.header(..part.columns.map(name => text(weight: 600, fill: navy, name))),
      ..part.cells.map(inline),
    ))
  }
  note(item.note)
}

#let figures(item) = block(above: 12pt, below: 10pt, breakable: false, grid(
  columns: (1fr,) * item.figures.len(),
  column-gutter: 12pt,
  ..item.figures.map(figure => {
    block(below: 3pt, text(size: 9pt, weight: 600, fill: navy, figure.title))
    if figure.svg != "" { image(bytes(figure.svg), format: "svg", width: 100%, alt: "Plot: " + figure.title) }
    note(figure.note)
  }),
))

#let bullets(item) = {
  subtitle(item.title)
  set text(size: 8.5pt)
  list(marker: text(fill: muted)[–], spacing: 5.5pt, ..item.entries.map(inline))
}

#let result-head(item) = {
  let colour = colours.at(item.status)
  block(
    width: 100%, above: 20pt, below: 7pt, sticky: true, breakable: item.text.len() > 1000,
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
  block(sticky: item.reason.len() < 1000)[#text(weight: 600, fill: colour)[Result.] #item.reason]
}

#let layouts = (
  paragraph: item => par(inline(item.text)),
  bullets: bullets,
  facts: facts,
  measures: measures,
  grid: data-table,
  figures: figures,
)

#let show-blocks(items) = for item in items {
  if item.kind == "result" {
    result-head(item)
    show-blocks(item.blocks)
  } else {
    layouts.at(item.kind)(item)
  }
}
