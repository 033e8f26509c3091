"""Makes the README's picture of a report: `python docs/make_report_picture.py BUNDLE`."""

import argparse
from pathlib import Path

import pypdfium2
from PIL import Image, ImageOps

PAGE_WIDTH, GAP = 500, 14  # pixels
SHOWN = ("Signature and date", "Outcome Basis Method", "Reachable states")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path, help="a folder that `workbench run` or `workbench demo` wrote")
    parser.add_argument("--showing", nargs="+", default=SHOWN, help="a text of each page; the first match is taken")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("report.png"))
    arguments = parser.parse_args()

    pdf = pypdfium2.PdfDocument(arguments.bundle / "report.pdf")
    pages = [next(page for page in pdf if text in page.get_textpage().get_text_range()) for text in arguments.showing]
    images = [page.render(scale=2 * PAGE_WIDTH / page.get_width()).to_pil().reduce(2) for page in pages]
    framed = [ImageOps.expand(image, border=1, fill="#c3cad4") for image in images]
    width, height = framed[0].size
    sheet = Image.new("RGB", (GAP + len(framed) * (width + GAP), height + 2 * GAP), "#eef1f5")
    for index, image in enumerate(framed):
        sheet.paste(image, (GAP + index * (width + GAP), GAP))
    sheet.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=20).save(arguments.out, optimize=True)


if __name__ == "__main__":
    main()
