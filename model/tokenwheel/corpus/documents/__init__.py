"""Extracts the text from PDF, HTML, DOCX, EPUB, RTF and subtitle files."""
