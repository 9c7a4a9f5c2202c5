"""From a file's cells to a Dataset. Readers give a `Table`; the other modules decide what it means."""
