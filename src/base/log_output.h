#pragma once

#include <cstdint>
#include <string>

// The way from the log to standard error. Any thread may call these.
namespace lockstep {

// Writes `line`, which includes its line end, as it is and whatever the log's level. The caller
// escapes any text from outside.
void WriteLogLine(std::string line);

// From now on no thread waits for the reader of standard error: lines queue up, and are dropped
// once the queue is full. Call it once, in a process that must go on serving.
void StopWaitingForLog();

// Waits for the queued lines, unless their reader has stopped. Returning from main and a failed
// CHECK do this by themselves. A signal handler may call it.
void FlushLog();

// The lines that were lost so far, because the queue was full or standard error failed.
std::int64_t DroppedLogLines();

}  // namespace lockstep
