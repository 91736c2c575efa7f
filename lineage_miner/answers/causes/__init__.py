"""Why a table or column went wrong."""
