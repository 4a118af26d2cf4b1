"""Sizes past which input is refused at once. All are far above real use."""

SAMPLE_RATES_HZ = range(1_000, 768_001)
CHANNELS = 256
CLIP_SECONDS = 600
CLASSES = 10_000
TABLE_ROWS = 2_000_000
TABLE_BYTES = 256 * 2**20
MAP_BANDS = 16_384
