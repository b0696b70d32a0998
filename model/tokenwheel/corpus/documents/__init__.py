"""The text of documents: PDF, HTML, DOCX, subtitles and their kin."""
