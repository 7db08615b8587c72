#include "workers/messages.h"

#include "executor/step.h"
#include "workers/fields.h"
#include "workers/join.h"

namespace lockstep::workers {

// The templates are slow to compile, so only this file does.
#define LOCKSTEP_MESSAGE(Type)                          \
  template std::string Encode(const Type&, MaskCache*); \
  template Type Decode(std::string_view, MaskCache*)

LOCKSTEP_MESSAGE(JoinRequest);
LOCKSTEP_MESSAGE(Verdict);
LOCKSTEP_MESSAGE(Terms);
LOCKSTEP_MESSAGE(Credentials);
LOCKSTEP_MESSAGE(Assignment);
LOCKSTEP_MESSAGE(ExecutorInfo);
LOCKSTEP_MESSAGE(std::vector<std::string>);
LOCKSTEP_MESSAGE(Step);
LOCKSTEP_MESSAGE(LateMasks);
LOCKSTEP_MESSAGE(StepStage);
LOCKSTEP_MESSAGE(Seconds);
LOCKSTEP_MESSAGE(StepResult);
LOCKSTEP_MESSAGE(Failure);
LOCKSTEP_MESSAGE(LogLine);
LOCKSTEP_MESSAGE(Ending);

}  // namespace lockstep::workers
