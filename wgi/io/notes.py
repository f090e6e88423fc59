"""Names that other modules still import. This goes once they have switched."""


def warn_of_spare_ids(*_: object) -> None: ...
