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
    inset: (y: 2.4pt),
    ..item.rows.map(((name, value)) => (text(fill: muted, name), inline(value))).flatten(),
  )
})

#let run-on(rows, between) = rows.map(((name, value)) => text(weight: 600, fill: muted, name + ": ") + inline(value)).join(between)

#let notes(item) = if item.style != "settings" {
  block(above: 7pt, below: 7pt, text(size: 8pt, run-on(item.rows, linebreak())))
} else {
  block(above: 7pt, text(size: 7.5pt, par(leading: 0.5em, run-on(item.rows, [ #h(0.6em)]))))
}

#let measures(item, narrow: false) = block(above: 7pt, below: 7pt, {
  set text(size: 8pt)
  let entry((words, value, interval, _)) = [#words #h(1fr) #box(text(weight: 600, value))#if interval != "" [
      #box(text(size: 7pt, fill: muted, interval))]]
  let is-wide(row) = row.slice(0, 3).join().len() > 42
  grid(
    columns: (1fr,) * if narrow { 1 } else if item.rows.any(is-wide) { 2 } else { 3 },
    gutter: 1.5pt,
    ..item.rows.map(row => grid.cell(fill: wash, inset: (x: 5pt, y: 3pt), entry(row))),
  )
  note(item.note)
})

#let data-table(item) = {
  if item.title != "" { subtitle(titled(item, item.title)) }
  for part in item.parts {
    set text(size: 8pt)
    set par(leading: 0.5em)
    set table.cell(breakable: part.tall)
    let after-number(x) = x > 0 and part.numeric.at(x - 1) and not part.numeric.at(x)
    let head(name) = table.cell(fill: wash, stroke: (bottom: 0.6pt + navy), text(weight: 600, fill: navy, name))
    block(above: 6pt, breakable: not part.short, table(
      rows: part.single.map(single => if single { 12.1pt } else { auto }),
      columns: part.widths.map(width => width * 1fr),
      align: part.numeric.map(numeric => if numeric { right } else { left }),
      inset: range(part.widths.len()).map(x => (left: if after-number(x) { 9pt } else { 4pt }, right: 4pt, y: 3.4pt)),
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
    if figure.title != "" { block(below: 3pt, sticky: true, text(size: 8.5pt, weight: 600, fill: navy, titled(item, figure.title))) }
    if figure.picture != none { picture(figure.picture, if figure.title == "" { "Picture: " + figure.note } else { "Plot: " + figure.title }) }
    note(figure.note)
  })
  if item.beside != none { shown.push(measures(item.beside, narrow: true)) }
  let row = if item.columns == 1 { shown.first() } else { grid(columns: (1fr,) * item.columns, column-gutter: 12pt, ..shown) }
  block(width: 100%, above: 9pt, below: 7pt, breakable: is-long(item.figures.map(one => one.title + one.note)), row)
}

#let bullets(item) = {
  subtitle(titled(item, item.title))
  set text(size: 8.5pt)
  let entries = list(marker: text(fill: muted)[–], spacing: 5.5pt, ..item.entries.map(inline))
  block(breakable: is-long(item.entries), entries)
}

#let result-head(item, above) = {
  let trace = text(size: 8pt, inline(item.trace))
  let is-crowded = item.trace.map(span => span.text.len() + 2).sum(default: 0) > 60
  let colour = colours.at(item.status)
  block(
    width: 100%, above: above, below: 7pt, sticky: true, breakable: is-long(item.text),
    fill: wash, stroke: (left: 2.5pt + colour), inset: (x: 8pt, y: 6pt),
    {
      grid(
        columns: (1fr, if is-crowded { 0pt } else { auto }, auto),
        column-gutter: 8pt,
        align: horizon,
        [#heading(level: 2, numbering: none, outlined: false, bookmarked: true, item.id)#label(item.anchor)],
        if not is-crowded { trace },
        [#text(size: 8.5pt, fill: muted, item.basis) #h(4pt) #badge(item.status)],
      )
      if item.text != "" { block(above: 6pt, item.text) }
      if is-crowded { block(above: 6pt, trace) }
    },
  )
  let asked = if item.asked != "" [#text(weight: 600, fill: navy)[Asked.] #item.asked \ ]
  block(sticky: not is-long(item.asked + item.reason))[#asked#text(weight: 600, fill: colour)[Found.] #item.reason]
}

// Two paragraphs, as blocks and grids would take most of the time and memory of a long report.
#let brief(item) = {
  let colour = colours.at(item.status)
  block(width: 100%, above: 9pt, below: 5pt, sticky: true, stroke: (top: 0.6pt + colour), inset: (top: 6pt, right: 60mm), {
    [#heading(level: 2, numbering: none, outlined: false, bookmarked: true, item.id)#label(item.anchor)]
    place(top + right, dx: 60mm)[#text(size: 8.5pt, fill: muted, item.basis) #h(4pt) #badge(item.status)]
  })
  set par(spacing: 5.5pt)
  par[#if item.text != "" [#item.text \ ]#text(weight: 600, fill: colour)[Found.] #item.reason]
  set text(size: 8pt)
  par(leading: 0.5em, run-on(item.facts, linebreak()))
}

#let layouts = (
  brief: brief,
  paragraph: item => par(inline(item.text)),
  bullets: bullets,
  facts: facts,
  notes: notes,
  measures: measures,
  grid: data-table,
  figures: figures,
  diagram: item => block(above: 9pt, item.strips.map(strip => picture(..strip)).join()),
)

#let show-blocks(items) = for (index, item) in items.enumerate() {
  // Typst lays out the runs between page breaks on all cores.
  if item.kind in ("result", "brief") and index > 0 and calc.rem(index, 40) == 0 { pagebreak(weak: true) }
  if item.kind == "result" {
    result-head(item, if index == 0 { 8pt } else { 15pt })
    show-blocks(item.blocks.map(part => (..part, owner: item.id)))
  } else {
    layouts.at(item.kind)(item)
  }
}
