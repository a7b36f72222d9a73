"""Finding *layers*: surfaces that look different, and lie parallel and close together."""
