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
    set table.cell(breakable: part.tall)
    let after-number(x) = x > 0 and part.numeric.at(x - 1) and not part.numeric.at(x)
    let head(name) = table.cell(fill: wash, stroke: (bottom: 0.6pt + navy), text(weight: 600, fill: navy, name))
    block(above: 8pt, breakable: not part.short, table(
      rows: part.single.map(single => if single { 14.4pt } else { auto }),
      columns: part.widths.map(width => width * 1fr),
      align: part.numeric.map(numeric => if numeric { right } else { left }),
      inset: range(part.widths.len()).map(x => (left: if after-number(x) { 9pt } else { 4pt }, right: 4pt, y: 4.4pt)),
      stroke: (bottom: 0.35pt + rule, rest: none),
      table.header(..part.columns.map(head)),
      ..for cell in part.cells { (if type(cell) == str { cell } else { inline(cell) },) },
    ))
  }
  note(item.note)
}

// A level label is aligned in the picture and then shifted. A turned one is aligned in a line wider than any plot.
#let plot-labels(picture) = for item in picture.labels {
  let (side, share) = (start: (left, 0), middle: (center, 0.5), end: (right, 1)).at(item.anchor)
  let body = text(fill: rgb(item.colour), item.text)
  if item.angle == 0 {
    place(side + horizon, dx: (item.x - share * picture.width) * 1pt, dy: (item.y - picture.height / 2) * 1pt, body)
  } else {
    let line = place(dx: share * -600pt, block(width: 600pt, height: 0pt, place(side + horizon, body)))
    place(dx: item.x * 1pt, dy: item.y * 1pt, rotate(item.angle * 1deg, block(width: 0pt, line)))
  }
}

#let picture(item, description) = block(width: item.width * 1pt, height: item.height * 1pt, spacing: 0pt, breakable: false, {
  set text(size: 7.5pt)
  place(image(bytes(item.svg), format: "svg", width: 100%, alt: description))
  pdf.artifact(plot-labels(item))
})

#let figures(item) = {
  let shown = item.figures.map(figure => {
    if figure.title != "" { block(below: 3pt, sticky: true, text(size: 9pt, weight: 600, fill: navy, titled(item, figure.title))) }
    if figure.picture != none { picture(figure.picture, if figure.title == "" { "Picture: " + figure.note } else { "Plot: " + figure.title }) }
    note(figure.note)
  })
  let row = if item.columns == 1 { shown.first() } else { grid(columns: (1fr,) * item.columns, column-gutter: 12pt, ..shown) }
  block(width: 100%, above: 12pt, below: 10pt, breakable: is-long(item.figures.map(one => one.title + one.note)), row)
}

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

// Two paragraphs, as blocks and grids would take most of the time and memory of a long report.
#let brief(item) = {
  let colour = colours.at(item.status)
  block(width: 100%, above: 9pt, below: 5pt, sticky: true, stroke: (top: 0.6pt + colour), inset: (top: 6pt, right: 60mm), {
    [#heading(level: 2, numbering: none, outlined: false, bookmarked: true, item.id)#label(item.anchor)]
    place(top + right, dx: 60mm)[#text(size: 8.5pt, fill: muted, item.basis) #h(4pt) #badge(item.status)]
  })
  set par(spacing: 5.5pt)
  par[#if item.text != "" [#item.text \ ]#text(weight: 600, fill: colour)[Result.] #item.reason]
  set text(size: 8pt)
  par(leading: 0.5em, item.facts.map(((name, value)) => text(fill: muted, name + ": ") + inline(value)).join(linebreak()))
}

#let layouts = (
  brief: brief,
  paragraph: item => par(inline(item.text)),
  bullets: bullets,
  facts: facts,
  measures: measures,
  grid: data-table,
  figures: figures,
)

#let show-blocks(items) = for (index, item) in items.enumerate() {
  // Typst lays out the runs between page breaks on all cores.
  if item.kind in ("result", "brief") and index > 0 and calc.rem(index, 40) == 0 { pagebreak(weak: true) }
  if item.kind == "result" {
    result-head(item, if index == 0 { 10pt } else { 22pt })
    show-blocks(item.blocks.map(part => (..part, owner: item.id)))
  } else {
    layouts.at(item.kind)(item)
  }
}
