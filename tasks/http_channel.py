"""Waitress connection classes in which no thread waits for a client and no spool error resets a connection."""

import socket
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from waitress.buffers import OverflowableBuffer, ReadOnlyFileBasedBuffer
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.task import WSGITask

from tasks.streaming import ResponseStream
from webapp.core.unavailability import SPOOL_ERROR_KEY
from webapp.wsgi import application

# Limits how much of a stream is generated for a client that reads nothing. The kernel's default is several megabytes.
STREAM_SEND_BUFFER_BYTES = 128 << 10


class StreamingBodyInterrupt(Exception):
    """Passes a body from the application to its task, bypassing the blocking loop in `WSGITask.execute`."""

    def __init__(self, body: Iterable[bytes]) -> None:
        self.body = body


def run_application(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
    """Call the WSGI application, and raise StreamingBodyInterrupt if the body must be streamed in steps.

    Waitress itself sends seekable files without a thread.
    """
    body = application(environ, start_response)
    if isinstance(body, ReadOnlyFileBasedBuffer):
        is_stream = not hasattr(body, "seek")
    else:
        is_stream = getattr(body, "streaming", False) and getattr(body, "status_code", None) in (200, 206)
    if is_stream and environ["REQUEST_METHOD"] != "HEAD":
        raise StreamingBodyInterrupt(body)
    return body


class RequestBodyBuffer(OverflowableBuffer):  # type: ignore[misc]
    """Discards the body after a write error, so that the client can finish sending and then read the response."""

    error: OSError | None = None

    def append(self, data: bytes) -> None:
        """Buffer `data`. After an OSError, store it in `error`, free the buffer and discard further data."""
        try:
            if self.error is None:
                super().append(data)
        except OSError as error:
            self.error = error.with_traceback(None)
            with suppress(OSError):  # closing flushes, which fails again
                self.close()
            self.buf, self.strbuf = None, b""


class RequestParser(HTTPRequestParser):  # type: ignore[misc]
    """A request parser that spools the body to a RequestBodyBuffer."""

    def parse_header(self, header: bytes) -> None:
        super().parse_header(header)
        if self.body_rcv is not None:
            self.body_rcv.buf = RequestBodyBuffer(self.adj.inbuf_overflow)


class NonBlockingTask(WSGITask):  # type: ignore[misc]
    """A WSGI task that passes a streamed body to its channel instead of iterating over it."""

    def execute(self) -> None:
        """Run the application, and start a ResponseStream if its body is streamed."""
        if self.request.body_rcv is not None:
            self.get_environment()[SPOOL_ERROR_KEY] = self.request.body_rcv.buf.error
        try:
            super().execute()
        except StreamingBodyInterrupt as interrupt:
            self.set_close_on_finish()
            self.channel.start_stream(ResponseStream(self, interrupt.body, super().finish))

    def finish(self) -> None:
        """Finish a buffered response, or write only the headers of a streamed one."""
        if self.channel.stream:
            self.write(b"")  # the headers only
            return
        super().finish()
        if len(self.channel.requests) > 1 and self.channel.total_outbufs_len:
            # Bounds the buffered output. A pipelining client resends the unanswered requests (RFC 9112, 9.3.2).
            self.close_on_finish = True


class NonBlockingChannel(HTTPChannel):  # type: ignore[misc]
    """Requests the next step of a streamed response only when the previous one has been sent."""

    task_class = NonBlockingTask
    parser_class = RequestParser
    stream: ResponseStream | None = None

    def start_stream(self, stream: ResponseStream) -> None:
        """Attach `stream` to this connection, and limit the socket's send buffer."""
        self.stream = stream
        with self.outbuf_lock:
            if self.connected:
                self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, STREAM_SEND_BUFFER_BYTES)

    def end_step(self) -> None:
        """Mark the stream's step as complete and wake the event loop. Call from the thread that ran the step."""
        assert self.stream
        with self.outbuf_lock:
            self.stream.is_step_pending = False
            if not self.connected:
                self._schedule_step()
        self.server.pull_trigger()

    def writable(self) -> bool:
        return not (self.stream and self.stream.is_step_pending) and bool(super().writable())

    def handle_write(self) -> None:
        """Flush buffered output, or schedule the stream's next step if the buffer is empty."""
        with self.outbuf_lock:
            if not self.stream or self.stream.is_finished or self.will_close:
                super().handle_write()
            elif self.total_outbufs_len:
                self._flush_exception(self._flush_some)
            elif self.close_when_flushed:  # the request thread has written the headers and left
                self._schedule_step()

    def handle_close(self) -> None:
        super().handle_close()
        with self.outbuf_lock:
            self._schedule_step()  # which detects the disconnection and closes the body

    def _schedule_step(self) -> None:
        if self.stream and not (self.stream.is_step_pending or self.stream.is_finished):
            self.stream.schedule_step()

    def _flush_outbufs_below_high_watermark(self) -> None:
        """Never wait for the client. ResponseStream and `NonBlockingTask.finish` bound the buffered output instead."""
