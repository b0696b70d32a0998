"""Questions put to one model. They return data and print nothing."""
