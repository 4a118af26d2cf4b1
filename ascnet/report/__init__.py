"""What a person reads: pages, pictures and printed summaries."""
