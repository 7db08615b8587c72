#include "base/log_output.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <utility>

#include "base/log.h"
#include "base/log_queue.h"

namespace lockstep {
namespace {

constexpr std::size_t kLogQueueBytes = 8 << 20;
constexpr Seconds kFlushPatience{3};

std::atomic<LogQueue*> log_queue = nullptr;  // Never destroyed: its thread may be stuck for good.
std::mutex writing_log;
std::atomic<std::int64_t> failed_log_lines = 0;

// A write to such a file goes to the page cache, and waits for no other process or host.
bool IsLocalFile(int descriptor) {
  constexpr std::array<std::uint32_t, 6> kRemote{NFS_SUPER_MAGIC,  CIFS_SUPER_MAGIC,
                                                 SMB2_SUPER_MAGIC, CEPH_SUPER_MAGIC,
                                                 FUSE_SUPER_MAGIC, V9FS_MAGIC};
  struct stat file{};
  struct statfs system{};
  return fstat(descriptor, &file) == 0 && S_ISREG(file.st_mode) &&
         fstatfs(descriptor, &system) == 0 &&
         std::ranges::count(kRemote, static_cast<std::uint32_t>(system.f_type)) == 0;
}

// The usual handler writes to standard error itself, ahead of the queue, and could block there.
[[noreturn]] void LogAndTerminate() {
  try {
    if (const std::exception_ptr thrown = std::current_exception()) std::rethrow_exception(thrown);
    LogError("The process is terminated.");
  } catch (const std::exception& error) {
    LogError("An exception was not caught: {}", error.what());
  } catch (...) {
    LogError("An exception was not caught.");
  }
  FlushLog();
  std::abort();
}

}  // namespace

void WriteLogLine(std::string line) {
  if (LogQueue* const queue = log_queue) return queue->Push(std::move(line));
  const std::lock_guard lock(writing_log);
  if (!WriteAll(STDERR_FILENO, line)) ++failed_log_lines;
}

void StopWaitingForLog() {
  if (IsLocalFile(STDERR_FILENO)) return;
  log_queue = new LogQueue(STDERR_FILENO, kLogQueueBytes);
  std::atexit(FlushLog);
  std::set_terminate(LogAndTerminate);
}

void FlushLog() {
  if (const LogQueue* const queue = log_queue) queue->Flush(kFlushPatience);
}

std::int64_t DroppedLogLines() {
  const LogQueue* const queue = log_queue;
  return failed_log_lines + (queue != nullptr ? queue->dropped() : 0);
}

}  // namespace lockstep
