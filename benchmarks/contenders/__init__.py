"""One module per product. Each public function does one job, in a process of its own."""
