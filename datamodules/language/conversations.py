"""Read the turns of a conversation, as OpenAI's `messages` and ShareGPT's `conversations` hold them."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from datamodules.errors import DataError
from datamodules.records import clean

_ROLES = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "gpt": "assistant",
    "chatgpt": "assistant",
    "bot": "assistant",
    "model": "assistant",
}
_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
_REASONING = re.compile(r"<think>(.*?)</think>\s*", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Turn:
    """A turn is what one side says. Its `role` is `system`, `user` or `assistant`."""

    role: str
    text: str
    is_trained: bool = True
    """An answer that is not trained on is only context for the later ones."""
    reasoning: str = ""
    """This came before the answer, and is neither trained on nor scored."""


def answer_turn(text: str, is_trained: bool = True, reasoning: str = "") -> Turn:
    """Return an assistant's turn, with any block of reasoning that opens it set apart."""
    if block := _REASONING.match(text):
        text, reasoning = text[block.end() :], f"{reasoning} {block[1]}".strip()
    return Turn("assistant", text, is_trained, reasoning)


def read_turns(messages: Any, where: str, are_trained: bool = True) -> list[Turn]:
    """Read a list of objects, each with a role and a text. `where` names the cell, for error messages."""
    if not (isinstance(messages, list) and all(isinstance(message, dict) for message in messages)):
        raise DataError(f'{where} must be a list of turns, as in [{{"role": "user", "content": "Who?"}}, ...].')
    return [_turn(message, f"{where}, turn {number}", are_trained) for number, message in enumerate(messages, start=1)]


def read_history(pairs: Any, where: str) -> list[Turn]:
    """Read earlier turns that are written as pairs of a question and its answer."""
    if not (isinstance(pairs, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in pairs)):
        return read_turns(pairs, where)
    roles = "user", "assistant"
    messages = [{"role": role, "content": text} for pair in pairs for role, text in zip(roles, pair, strict=True)]
    return read_turns(messages, where)


@lru_cache(64)
def as_json(context: tuple[tuple[str, str], ...]) -> str:
    """Return a row's earlier turns as text that `read_turns` reads back, once it is parsed."""
    return (
        json.dumps([{"role": role, "content": text} for role, text in context], ensure_ascii=False) if context else ""
    )


def _turn(message: dict[str, Any], where: str, is_trained: bool) -> Turn:
    fields = {str(key).lower(): value for key, value in message.items() if value is not None}
    named = str(fields.get("role") or fields.get("from") or fields.get("speaker", ""))
    if fields.get("tool_calls") or fields.get("function_call"):
        raise DataError(f"{where} is a tool call, which cannot be scored. Leave out the conversations that use tools.")
    if not (role := _ROLES.get(named.strip().lower())):
        raise DataError(f"{where} has the role {named!r}. Give each turn the role system, user or assistant.")
    text = _text(fields.get("content") or fields.get("value") or fields.get("text", ""), where)
    if role != "assistant":
        turn = Turn(role, text)
    else:
        is_masked = str(fields.get("weight")) in ("0", "0.0") or fields.get("train") is False
        reasoning = " ".join(str(fields[key]) for key in _REASONING_KEYS if fields.get(key))
        turn = answer_turn(text, is_trained and not is_masked, reasoning)
    if not turn.text and role != "system":
        raise DataError(f"{where} is empty. Fill it in, or remove the conversation.")
    return turn


def _text(content: Any, where: str) -> str:
    """Return a turn's text, which may come as a list of parts."""
    if isinstance(content, str):
        return clean(content)
    parts = content if isinstance(content, list) else [content]
    texts = [part.get("text") if isinstance(part, dict) else part for part in parts]
    if not all(isinstance(text, str | int | float) for text in texts):
        raise DataError(f"{where} holds something other than text, such as a picture. Leave the conversation out.")
    return clean("\n".join(map(str, texts)))
