"""Where labelled recordings come from: folders, manifests, DCASE corpora and downloads."""
