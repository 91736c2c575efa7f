"""A week of an imaginary tea shop's warehouse logs, to try the product on."""
