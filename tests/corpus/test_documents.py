import io
import sys
import zipfile
from pathlib import Path

import pytest

import tokenwheel as tw
from tokenwheel.corpus import archives
from tokenwheel.corpus.documents import packages

PAGE = """<!DOCTYPE html><html><head><title>Tab</title><style>p {color: red}</style></head><body>
<!-- unseen --><h1>The mill</h1><script>var a = "<p>";</script><p><b>Z</b>oë &amp; I
  went<br>ho&shy;me.</p><table><tr><td>left</td><td>right</td></tr></table><pre>a\n  b</pre>"""
SRT = (
    "1\r\n00:00:01,000 --> 00:00:02,000\r\n<i>Who is there?</i>\r\n- Zoë.\r\n\r\n"
    "2\r\n00:00:03,000 --> 00:00:04,000\r\n{\\an8}<font color=red>Room 101</font>\r\n"
)
VTT = (
    "WEBVTT\n\nSTYLE\n::cue {color: red}\n\nNOTE unseen\n\n"
    "first-cue\n00:01.000 --> 00:02.000 line:0\n"
    "<v Ann>Salt &amp; pepper\n\nNOTE unseen\n\n2\n00:03.000 --> 00:04.000\nSalt &amp; pepper\n"
)
ROLLING = (
    "WEBVTT\n\n00:01.000 --> 00:02.000\nwe<00:01.500><c> sail</c>\n\n"
    "00:02.000 --> 00:03.000\nwe sail\nat<00:02.500><c> nine</c>\n"
)
RTF = r"{\rtf1\ansi{\fonttbl{\f0 Times;}}Zo\'eb {\b smiles} \u-10179?\u-8638?\par Bye.}" + "\n\0"
WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
DOCX = {
    "word/document.xml": f"""<w:document {WORD}><w:body>
    <w:p><w:r><w:t>Zo</w:t></w:r><w:ins><w:r><w:t>ë</w:t><w:br/><w:t>sails.</w:t></w:r></w:ins>
    <w:del><w:r><w:delText>unseen</w:delText></w:r></w:del></w:p>
    <w:tbl><w:tr><w:tc><w:p><w:r><w:t>A cell</w:t></w:r></w:p></w:tc></w:tr></w:tbl>
    </w:body></w:document>"""
}
EPUB = {
    "META-INF/container.xml": '<all xmlns="urn:a"><rootfile full-path="b/i.opf"/></all>',
    "b/i.opf": """<package xmlns="urn:b"><item id="a" href="a.xhtml"/><item id="n" href="n.xhtml"/>
    <item id="z" href="text/z%20z.xhtml"/><itemref idref="z"/><itemref idref="a"/></package>""",
    "b/a.xhtml": '<?xml version="1.0" encoding="utf-8"?><html><body><p>Then Zoë.</p></body></html>',
    "b/n.xhtml": "<p>unseen</p>",
    "b/text/z z.xhtml": "<html><head><title/></head><body><p>First.</p></body></html>",
}


def pdf(*pages):
    from matplotlib.backends.backend_pdf import PdfPages
    from matplotlib.figure import Figure

    file = io.BytesIO()
    with PdfPages(file) as book:
        for text in pages:
            figure = Figure()
            figure.text(0.1, 0.5, text)
            book.savefig(figure)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("a.HTML", PAGE, "The mill\n\nZoë & I went\nhome.\n\nleft\nright\na\n  b\n"),
        ("a.srt", SRT.encode("utf-16"), "Who is there?\n- Zoë.\nRoom 101\n"),
        ("a.vtt", VTT, "Salt & pepper\nSalt & pepper\n"),
        ("a.vtt", ROLLING, "we sail\nat nine\n"),
        ("a.rtf", RTF, "Zoë smiles 🙂\nBye.\n"),
        ("a.docx", DOCX, "Zoë\nsails.\n\nA cell\n"),
        ("a.epub", EPUB, "First.\n\nThen Zoë.\n\n"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 7 else "",
)
def test_a_document_gives_its_text_alone_or_in_a_zip(read, save, told, name, content, text):
    assert read(save(name, content)) == [text]
    assert read(save("all.zip", {name: Path(name).read_bytes()})) == [text]
    assert not told.text


def test_a_pdf_gives_its_pages_and_a_scan_is_named(read, save, told):
    assert read(save("a.pdf", pdf("Zoë sails.\nShe wa\u2010\nves.", "", "The end."))) == [
        "Zoë sails.\nShe waves.\nThe end.\n"
    ]
    assert "no text on page 2." in told.text
    with pytest.raises(tw.InputError, match="OCR"):
        read(save("a.pdf", pdf("")))


@pytest.mark.parametrize(
    ("printed", "words"),
    [
        ("A well-\nknown man", "A well-known man"),
        ("A ferry, a fer-\nry, a tick-\net", "A ferry, a ferry, a ticket"),
        ("A ferry, a fer-\nry, a sea-\ngoing and sea-going one", "a sea-going and"),
        ("A ferry, a fer-\nry, the well-\nknown well known", "the well-known well"),
    ],
)
def test_a_pdf_keeps_a_words_own_hyphen(read, save, printed, words):
    assert words in read(save("a.pdf", pdf(printed)))[0]


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<html><body>a</body></html><html><title>Tab</title><p>b</p></HTML >c", "a\n\nb\n\nc"),
        ('<div style="padding-left:9999em; margin-top:9999em">a<br>b</div>', "a\nb"),
        ("<ol><li>a<br>b<ol><li>c</ol></ol>", "1. a\nb\n1. c"),
        ('a<p hidden>b</p><i style="color: red; DISPLAY: none !important">c</i>', "a"),
        ('<p style="white-space: pre">a  b</p>', "a  b"),
        ("<pre>a", "a"),
        ("<textarea>a", "a"),
    ],
)
def test_a_page_gives_what_a_browser_shows(read, save, markup, text):
    assert read(save("a.html", markup)) == [text + "\n"]


@pytest.mark.parametrize(
    ("head", "encoding", "text"),
    [
        ('<meta charset="windows-1252">', "cp1252", "Café"),
        ("<META http-equiv=Content-Type content='text/html; charset=gb2312'>", "gbk", "渡船"),
        ('<?xml version="1.0" encoding="Shift_JIS"?>', "shift_jis", "ふね"),
        ('<meta charset="windows-1252">', "utf-8", "Café"),
        ('<meta charset="windows-1252">', "utf-16", "Café"),
    ],
)
def test_a_page_declares_its_encoding(read, save, head, encoding, text):
    page = f"{head}<p>{text}</p>".encode(encoding)
    assert read(save("a.html", page)) == [f"{text}\n"]
    assert read(save("a.epub", EPUB | {"b/a.xhtml": page})) == [f"First.\n\n{text}\n\n"]


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def field_mark(kind):
    return f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>'


BOX = f"<w:txbxContent><w:p>{run('box')}</w:p></w:txbxContent>"


@pytest.mark.parametrize(
    ("inside", "text"),
    [
        (f'<w:fldSimple w:instr="REF a">{run("Figure 1")}</w:fldSimple>', "Figure 1"),
        (
            f"{field_mark('begin')}<w:r><w:instrText>PAGE</w:instrText></w:r>"
            f"{field_mark('separate')}{run('7')}{field_mark('end')}",
            "7",
        ),
        (f"<w:sdt><w:sdtContent>{run('a')}</w:sdtContent></w:sdt>", "a"),
        (f"<w:moveFrom>{run('a')}</w:moveFrom><w:moveTo>{run('b')}</w:moveTo>", "b"),
        (run("a", "<w:vanish/>") + run("b", '<w:vanish w:val="0"/>'), "b"),
        (run("a", '<w:rStyle w:val="Secret"/>') + run("b", '<w:rStyle w:val="Plain"/>'), "b"),
        ("<w:pPr><w:tabs><w:tab/></w:tabs></w:pPr><w:r><w:tab/></w:r>", "\t"),
        (
            f"<w:r><Either><Choice>{BOX}</Choice><Fallback>{BOX}</Fallback></Either></w:r>",
            "\n\nbox\n\n",
        ),
        ("</w:p>" + "<w:p/>" * 20_000 + "<w:p>", "\n\n"),
    ],
    ids=lambda value: value[:12],
)
def test_a_docx_gives_what_word_shows(read, save, inside, text):
    body = f"<w:p>{run('(')}{inside}{run(')')}</w:p>"
    parts = {
        "_rels/.rels": '<all><link Type="a/officeDocument" Target="/word/document2.xml"/></all>',
        "word/document2.xml": f"<w:document {WORD}><w:body>{body}</w:body></w:document>",
        "word/footnotes.xml": f"<w:footnotes {WORD}><w:p>{run('A note.')}</w:p></w:footnotes>",
        "word/styles.xml": f"""<w:styles {WORD}><w:style w:styleId="Plain"/>
        <w:style w:styleId="Secret"><w:rPr><w:vanish/></w:rPr></w:style></w:styles>""",
    }
    assert read(save("a.docx", parts)) == [f"({text})\n\nA note.\n"]


@pytest.mark.parametrize(
    "markup",
    [
        r"a{\deleted gone\par}b",
        r"a{\v hid {\b d\'e9n \u20320?}}b",
        r"a\b\v hidden\v0 b",
        r"a\v hidden\plain b",
        r'a{\field{\*\fldinst{HYPERLINK "https://example.org"}}{\fldrslt{\ul b}}}',
    ],
)
def test_an_rtf_file_gives_no_hidden_text(read, save, markup):
    assert read(save("a.rtf", r"{\rtf1\ansi " + markup + "}")) == ["ab\n"]


@pytest.mark.parametrize("name", ["a.srt", "a.vtt"])
@pytest.mark.parametrize("time", ["00:00:01,000", "0:00:01.5", "00:01.000"])
def test_subtitles_give_every_spoken_word(read, save, name, time):
    cues = [
        "1984",
        "At 10:30:00.5 or 11:00:00.5",
        r"if a < b and c > d {laughs} C:\new",
        "I <3 you and 5 > 4",
        "NOTE this",
        "It is\n42",
    ]
    blocks = [f"{number}\n{time} --> {time}\n{cue}\n" for number, cue in enumerate(cues, 1)]
    for gap in ("\n", ""):
        assert read(save(name, gap.join(blocks))) == ["\n".join(cues) + "\n"]


def test_markup_is_kept_when_asked_or_without_the_extra(read, save, told, monkeypatch):
    save("d/a.html", "<p>Hi</p>\n")
    assert read("d", raw=True) == ["<p>Hi</p>\n"]
    assert not told.text
    for module in ("lxml", "lxml.html"):
        monkeypatch.setitem(sys.modules, module, None)
    save("d/b.docx", DOCX)
    assert read("d") == ["<p>Hi</p>\n"]
    assert "Skipped d/b.docx" in told.text and "d/a.html: read as plain text" in told.text
    with pytest.raises(tw.InputError, match=r'pip install -e "\.\[documents\]"'):
        read("d/b.docx")


@pytest.mark.parametrize("name", ["a.srt", "a.vtt", "a.rtf"])
def test_plain_text_under_such_a_name_is_still_read(read, save, told, name):
    assert read(save(name, "Only words.\n")) == ["Only words.\n"]
    assert "read as plain text" in told.text


def test_a_page_too_long_to_parse_can_be_read_raw(read, save, monkeypatch):
    monkeypatch.setattr(packages, "MAX_MARKUP", 100)
    assert read(save("a.html", "<p>Hi</p>\n" * 30), raw=True) == ["<p>Hi</p>\n" * 30]
    with pytest.raises(tw.InputError, match="limit of 100 bytes"):
        read("a.html")


def test_no_text_is_lost_in_a_page_that_is_too_deep(read, save, told):
    assert "the end" in read(save("a.html", "<div>a" * 3000 + "the end"))[0]
    assert "read as plain text" in told.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.ods", {"a": "b"}, r"spreadsheet \(ODS\). Save it as XLSX or CSV"),
        ("a.xlsx", {"a": "b"}, "cannot be read as XLSX"),
        ("a.doc", b"\xd0\xcf\x11\xe0", r"\(DOC\). Save it as DOCX"),
        ("a.txt", {"a": "b"}, r"zip archive.*\.docx"),
        ("a", b"%PDF-1.4\n\xe2\xe3", r"a PDF.*\.pdf"),
        ("a.pdf", b"%PDF-1.4\n\xe2\xe3", "cannot be read as PDF"),
        ("a.docx", {"a": "b"}, "cannot be read as DOCX"),
        ("a.epub", EPUB | {"b/a.xhtml": b"\xff\x01\x80"}, "copy-protected"),
        ("a.zip", b"PK\x03\x04 cut short", "not a whole zip"),
    ],
)
def test_what_we_cannot_read_is_named_and_skipped_in_a_folder(
    read, save, told, name, content, message
):
    with pytest.raises(tw.InputError, match=message):
        read(save(f"d/{name}", content))
    save("d/z.txt", "Kept.\n")
    assert read("d") == ["Kept.\n"]
    assert told.text.startswith(f"Skipped d/{name}: ")


def test_a_zip_is_read_as_the_folder_that_it_unpacks_to(read, save, told):
    files = {
        "b.txt": "Zoë\r\n".encode("utf-16"),
        "a/c.csv": "id,text\n1,Row\n",
        "a-z.jsonl": '{"text": "Line"}',
        "a/.hidden": "h",
        "p.png": b"\x89PNG\0",
    }
    for name, content in files.items():
        save(f"d/{name}", content)
    save("d.zip", files | {"__MACOSX/._b.txt": "\0", "inner.zip": "x", "../up.txt": "Up"})
    assert read("d.zip") == ["Row", "Line", "Zoë\n"]
    assert all(f"d.zip/{name}" in told.text for name in ("p.png", "a/.hidden", "inner.zip"))
    assert read("d") == ["Row", "Line", "Zoë\n"]
    assert not Path("../up.txt").exists()


@pytest.mark.parametrize("slash", "/\\")
def test_model_folders_in_a_zip_are_skipped(read, save, told, slash):
    files = {
        "work/m/tokenwheel.json": "{}",
        "work/m/samples/a.txt": "A sample",
        "work/m.private/tokenwheel-private.json": "{}",
        "work/m.private/validation.jsonl": '{"text": "Held out"}',
        "work/more.txt": "Mine\n",
    }
    save("d/a.zip", {name.replace("/", slash): text for name, text in files.items()})
    save("d/b.zip", {"tokenwheel-private.json": "{}", "validation.jsonl": '{"text": "Held out"}'})
    assert read("d") == ["Mine\n"]
    assert told.text == "Skipped d/a.zip/work/m, d/a.zip/work/m.private, d/b.zip: a model folder.\n"


def test_a_bad_file_stops_only_an_archive_that_was_named(read, save, told):
    save("d/a.zip", {"a.txt": b"caf\xe9\n", "b.txt": "Kept.\n"})
    with pytest.raises(tw.InputError, match=r"d/a\.zip/a\.txt, line 1: byte 0xE9"):
        read("d/a.zip")
    assert read("d") == ["Kept.\n"]
    assert "Skipped d/a.zip/a.txt: line 1" in told.text


def test_what_an_archive_unpacks_to_is_limited(read, save, monkeypatch):
    monkeypatch.setattr(archives, "UNPACKED_BYTES", 100_000)
    monkeypatch.setattr(packages, "MAX_MARKUP", 100_000)
    with pytest.raises(tw.InputError, match=r"unpacks to 120\.0 kB, past the limit of 100\.0 kB"):
        read(save("a.zip", {"a.txt": "a" * 60_000, "b.txt": "b" * 60_000}))
    with pytest.raises(tw.InputError, match="past the limit"):
        read(save("a.docx", {"word/document.xml": "a" * 120_000}))
    book = EPUB | {"b/a.dat": "a" * 60_000, "b/text/z z.xhtml": "b" * 60_000}
    book["b/i.opf"] = book["b/i.opf"].replace("a.xhtml", "a.dat")
    with pytest.raises(tw.InputError, match="past the limit"):
        read(save("a.epub", book))


def test_an_entry_that_understates_its_size_is_refused(read):
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.txt", "a" * 60_000)
        archive.infolist()[0].file_size = 10
    with pytest.raises(tw.InputError, match="damaged zip"):
        read("a.zip")


def test_only_a_book_is_kept_of_a_gutenberg_file(read, save, told):
    book = (
        "Title: The Mill\n\n*** START OF THE PROJECT GUTENBERG EBOOK THE MILL ***\nIt turns.\n"
        "*** END OF THE PROJECT GUTENBERG EBOOK THE MILL ***\nA licence.\n"
    )
    older = book.replace("*** START OF THE", "***START\u00a0OF THIS").replace(
        "MILL ***", "\nMILL***"
    )
    assert read(save("a.txt", book), save("b.txt", older + book)) == [
        "It turns.\n",
        "It turns.\n" * 2,
    ]
    assert told.text.startswith("a.txt, b.txt: left out Project Gutenberg's header and licence")
    assert read("a.txt", raw=True) == [book]
    assert read(save("a.html", book.replace("\n", "<br>"))) == ["It turns.\n"]
