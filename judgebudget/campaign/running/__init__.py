"""Call judges concurrently, at the pace that they allow."""
