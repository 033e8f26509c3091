// The page, and the order of the parts. Every text comes in as data.
#import "style.typ": *
#import "blocks.typ": show-blocks
#import "cover.typ": decision-page

#let (cover, sections) = json(bytes(sys.inputs.document))

#set document(title: "Verification and validation report: " + cover.title)
#set text(font: fallbacks, size: 9pt, fill: ink, lang: "en")
#set par(leading: 0.58em, spacing: 0.95em)
#set page(
  paper: "a4",
  margin: (x: 18mm, top: 20mm, bottom: 16mm),
  header: block(width: 100%, stroke: (bottom: 0.4pt + rule), inset: (bottom: 5pt), {
    text(size: 8pt, fill: muted)[#cover.title #h(1fr) Verification and validation report]
  }),
  footer: text(size: 8pt, fill: muted)[
    Evidence #cover.reference · #cover.created.slice(0, 10)
    #h(1fr) #context [Page #here().page() of #counter(page).final().first()]
  ],
)
#show heading.where(level: 1): set text(size: 13pt, weight: 600, fill: navy)
#show heading.where(level: 2): set text(size: 11pt, weight: 600)
#show heading: set block(spacing: 0pt)
#show outline.entry: entry => block(above: 5.5pt, link(entry.element.location(), {
  let numbered = type(entry.element.numbering) == str
  box(width: if numbered { 2em } else { 6em }, text(fill: muted, entry.prefix()))
  entry.inner()
}))
#set outline.entry(fill: repeat(gap: 2.5pt, text(fill: rule.darken(20%))[.]))

#let section(item) = {
  if item.blocks.len() >= 20 { pagebreak(weak: true) }
  block(width: 100%, above: 20pt, below: 8pt, sticky: true, stroke: (bottom: 0.8pt + navy), inset: (bottom: 6pt), grid(
    columns: (1fr, auto),
    align: bottom,
    heading(item.title), if item.clauses != "" { text(size: 8.5pt, fill: muted, item.clauses) },
  ))
  show-blocks(item.blocks)
}

#pdf.attach(
  "/evidence.json",
  bytes(sys.inputs.record),
  relationship: "source",
  mime-type: "application/json",
  description: "The evidence record that this report shows",
)

#decision-page(cover)

#block(below: 12pt, heading(outlined: false, bookmarked: true)[Contents])
#outline(title: none, depth: 1)

#set heading(numbering: "1 ")
#sections.filter(item => not item.annex).map(section).join()

#counter(heading).update(0)
#set heading(numbering: number => "Appendix " + numbering("I ", number))
#sections.filter(item => item.annex).map(section).join()
