"""Long runs that try to make the store lose something. The quick tests run short versions of them."""
