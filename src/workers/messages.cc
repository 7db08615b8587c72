#include "workers/messages.h"

#include "executor/executor.h"
#include "workers/fields.h"
#include "workers/join.h"

namespace lockstep::workers {

// The templates are slow to compile, so only this file does.
#define LOCKSTEP_MESSAGE(Written, Read)                      \
  template std::string Encode(const Written&, ListHistory*); \
  template Read Decode(std::string_view, ListHistory*)

LOCKSTEP_MESSAGE(JoinRequest, JoinRequest);
LOCKSTEP_MESSAGE(Verdict, Verdict);
LOCKSTEP_MESSAGE(Terms, Terms);
LOCKSTEP_MESSAGE(Credentials, Credentials);
LOCKSTEP_MESSAGE(Assignment, Assignment);
LOCKSTEP_MESSAGE(ExecutorInfo, ExecutorInfo);
LOCKSTEP_MESSAGE(std::vector<std::string>, std::vector<std::string>);
LOCKSTEP_MESSAGE(Batch, Batch);
LOCKSTEP_MESSAGE(BatchResult, BatchResult);
LOCKSTEP_MESSAGE(std::span<const StateReplay>, std::vector<StateReplay>);
LOCKSTEP_MESSAGE(std::span<const DraftEntry>, std::vector<DraftEntry>);
LOCKSTEP_MESSAGE(std::vector<std::vector<TokenId>>, std::vector<std::vector<TokenId>>);
LOCKSTEP_MESSAGE(LogLine, LogLine);
LOCKSTEP_MESSAGE(Ending, Ending);

}  // namespace lockstep::workers
