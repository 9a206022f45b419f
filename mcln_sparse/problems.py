"""Turn what is wrong with a user's files into messages that name them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mcln_sparse.errors import UserError


class Problems(list[str]):
    """Messages gathered so that one run reports them all."""

    @contextmanager
    def gather(self) -> Iterator[None]:
        """A `UserError` ends the block and joins the list."""
        try:
            yield
        except UserError as error:
            self.append(str(error))

    def raise_any(self) -> None:
        if self:
            raise UserError("\n".join(self))


@contextmanager
def reading(path: Path, remedy: str = "Download it again.") -> Iterator[None]:
    """Turn whatever a missing or malformed file raises in the block into a message that names it."""
    try:
        yield
    except FileNotFoundError:
        raise UserError(f"{path} is missing. {remedy}") from None
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror or error}.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except KeyError as error:
        raise UserError(f"{path} is damaged: it has no {error}. {remedy}") from None
    except (ValueError, TypeError, IndexError, OverflowError, RecursionError) as error:
        raise UserError(f"{path} is damaged: {str(error).rstrip('.')}. {remedy}") from None


def some(names: list[str], shown: int = 20) -> str:
    return ", ".join(names[:shown]) + (f" and {len(names) - shown:,} more" if len(names) > shown else "")
