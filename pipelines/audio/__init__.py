"""Reading recordings: decoding, header repair, clips, and what a recording holds."""
