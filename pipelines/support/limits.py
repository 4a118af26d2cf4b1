"""Sizes past which input is refused at once. All are far above real use."""

SAMPLE_RATES_HZ = range(1_000, 768_001)
CHANNELS = 256
CLIP_SECONDS = 600
CLASSES = 10_000
TABLE_ROWS = 2_000_000
TABLE_BYTES = 256 * 2**20
SHEET_BYTES = 64 * 2**20  # of a workbook, unpacked
SHEET_CELLS = 5_000_000  # with the empty ones before each row's last
SEARCHED_FILES = 2_000_000  # in looking for a file that a table names without its folder
MAP_BANDS = 16_384
