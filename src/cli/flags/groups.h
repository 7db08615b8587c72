#pragma once

#include "cli/parsing/flag_set.h"
#include "server/serve.h"

// The flags of `lockstep serve`, a group to a function. AddServeFlags calls each. The options
// must outlive the parse.
namespace lockstep {

inline constexpr const char* kDefaultModel = "HuggingFaceTB/SmolLM2-135M-Instruct";

// Comes first, so that the lines which other flags log have the chosen form.
void AddLogFormFlags(FlagSet& flags);
void AddModelFlags(FlagSet& flags, ServiceOptions& options);
void AddNumericFlags(FlagSet& flags, ServiceOptions& options);
void AddMemoryFlags(FlagSet& flags, ServiceOptions& options);
void AddDeviceFlags(FlagSet& flags, ExecutorOptions& executor);
void AddSchedulingFlags(FlagSet& flags, ServiceOptions& options);
void AddQueueFlags(FlagSet& flags, ServiceOptions& options);
void AddParallelFlags(FlagSet& flags, WorkerOptions& workers);
void AddReplyFlags(FlagSet& flags, ServiceOptions& options);
void AddSeedFlag(FlagSet& flags, ApiOptions& api);
void AddToolFlags(FlagSet& flags, DialectOptions& dialect, ChatOptions& chat);
void AddServerFlags(FlagSet& flags, ServeOptions& options);
void AddLoggingFlags(FlagSet& flags, ServeOptions& options);
void AddMetricsFlags(FlagSet& flags, ServeOptions& options);

// These two add the flags of `vllm serve` that stand for nothing here, out of sight of the help.
// One that could change no reply is accepted with a notice. Any other is refused, since ignoring it
// could drop encryption or authentication, or change the output.
void AddIdleFlags(FlagSet& flags);
void AddRefusedFlags(FlagSet& flags);

// Has the parse read those of vLLM's variables that stand for no flag. Later flags override them.
void AddVariables(FlagSet& flags, ServeOptions& options);
// Logs which of vLLM's variables are set and mean nothing here.
void NoteIdleVariables();

}  // namespace lockstep
