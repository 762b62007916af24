"""Getting a pod onto the right GPU, whichever platform labelled the nodes."""
