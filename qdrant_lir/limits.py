"""Input past these sizes is refused at once. Each is far above ordinary use."""

TEXT = 32_000_000  # characters in a document; a 1,000-page book has about 3 million
TITLE = 100_000  # characters
HEADING = 300  # characters; a longer one is shortened, though the text keeps all of it
ID = 4_096  # characters
URL = 8_192  # characters
METADATA = 1_000_000  # characters of JSON
NESTING = 32  # levels of lists and objects in metadata
RECORD = 2 * TEXT  # characters in one line of a file
VALUES = 1_000_000  # cells in one row, or values in one line of JSON
COLUMNS = 20_000  # in a table; Excel allows 16,384
REREAD = 3_000_000  # lines of a CSV file that are read again because a quote was left open
WHOLE_FILE = 512 * 2**20  # bytes, unpacked, in a file that cannot be streamed, such as a PDF
MARKUP = 128 * 2**20  # bytes of HTML, Markdown or XML in one document, once unpacked
PARSED = 2_000_000  # characters of source code; a longer file is split at its blank lines
EMPTY_CELLS = 5_000_000  # between the values of a workbook, besides 20 for each value
PROBLEMS = 1_000  # bad records of one file that are listed; the rest are counted
QUERY = 20_000  # characters
RESULTS = 10_000  # offset + limit, and the candidates of one rerank
PASSAGES = 100  # passages returned with one hit
CONTEXT = 50  # passages added on each side of a hit
REQUEST = 16 * 2**20  # bytes in the body of a request to `serve`
