"""The audit: does the server lose needles on a warm cache, under load or among cancelled requests?"""
