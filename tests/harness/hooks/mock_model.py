"""A model server for the real agent tools, on loopback. It asks for one shell command, then ends the turn.

Each tool has its own streaming API. A function below writes one reply in each: a call of that tool's
shell when it is given a command, and otherwise a closing text.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit
from uuid import uuid4

CLOSING_TEXT = "Finished."


def event(data):
    return f"data: {json.dumps(data)}\n\n"


def named_event(name, **fields):
    return f"event: {name}\n" + event({"type": name, **fields})


def claude_reply(command):
    """Anthropic's Messages API."""
    if command:
        stop_reason = "tool_use"
        block = {"type": "tool_use", "id": "toolu_shell", "name": "Bash", "input": {}}
        content = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
    else:
        stop_reason = "end_turn"
        block = {"type": "text", "text": ""}
        content = {"type": "text_delta", "text": CLOSING_TEXT}
    usage = {"input_tokens": 0, "output_tokens": 0}
    message = {"id": uuid4().hex, "role": "assistant", "model": "mock", "content": [], "usage": usage}
    yield named_event("message_start", message=message)
    yield named_event("content_block_start", index=0, content_block=block)
    yield named_event("content_block_delta", index=0, delta=content)
    yield named_event("content_block_stop", index=0)
    yield named_event("message_delta", delta={"stop_reason": stop_reason}, usage=usage)
    yield named_event("message_stop")


def codex_reply(command):
    """OpenAI's Responses API."""
    if command:
        arguments = json.dumps({"cmd": command, "login": False})
        item = {"type": "function_call", "call_id": "shell", "name": "exec_command", "arguments": arguments}
    else:
        content = [{"type": "output_text", "text": CLOSING_TEXT}]
        item = {"type": "message", "role": "assistant", "content": content}
    yield named_event("response.output_item.done", item=item)
    yield named_event("response.completed", response={"id": uuid4().hex})


def gemini_reply(command):
    """Google's Gemini API."""
    if command:
        part = {"functionCall": {"name": "run_shell_command", "args": {"command": command}}}
    else:
        part = {"text": CLOSING_TEXT}
    yield event({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]})


def opencode_reply(command):
    """OpenAI's Chat Completions API."""
    if command:
        arguments = json.dumps({"command": command, "description": "the test's command"})
        call = {"index": 0, "id": "shell", "function": {"name": "bash", "arguments": arguments}}
        choice = {"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}
    else:
        choice = {"delta": {"content": CLOSING_TEXT}, "finish_reason": "stop"}
    yield event({"choices": [choice]})
    yield "data: [DONE]\n\n"


REPLY_BY_PATH_END = {
    "/messages": claude_reply,
    "/responses": codex_reply,
    ":streamGenerateContent": gemini_reply,
    "/chat/completions": opencode_reply,
}


class MockModel(ThreadingHTTPServer):
    """Serves in a thread until the `with` block ends, and appends each request's body to the file `log`."""

    def __init__(self, port, command, log):
        super().__init__(("127.0.0.1", port), RequestHandler)
        self._command, self._log, self._lock = command, log, threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def command_for(self, request):
        """Log the request, and return the command if this is the first one that offers tools, else None.

        A request without tools is a side question, such as for the session's title.
        """
        with self._lock, self._log.open("a") as log:
            print(json.dumps(request), file=log)
            if not request.get("tools"):
                return None
            command, self._command = self._command, None
            return command


class RequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        for path_end, reply in REPLY_BY_PATH_END.items():
            if urlsplit(self.path).path.endswith(path_end):
                command = self.server.command_for(json.loads(body))
                self.send_response(200)
                self.send_header("Content-Type", "text/event-stream")
                self.end_headers()
                self.wfile.write("".join(reply(command)).encode())
                return
        self.send_error(404)
