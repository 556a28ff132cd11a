"""The operations on threads and runs that every API shares.

An API's route parses its request, calls one of these, and serializes the result.
"""
