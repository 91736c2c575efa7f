"""The one small vocabulary that every statement reduces to, independent of schemas and connections.

`queries` says where rows and values come from; `actions` says what is done with them.
"""
