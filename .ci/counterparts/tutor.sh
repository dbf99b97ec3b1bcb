# pdftotext, with which the tutor skill reads PDFs.

command -v pdftotext >/dev/null || apt_install poppler-utils
