"""Which tasks need predictions, and making and storing them."""
