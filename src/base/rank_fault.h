#pragma once

#include "base/error.h"

namespace lockstep {

// A fault after which this rank can compute nothing more: its device failed, or it lost a peer.
// No request is to blame, and only a new process helps.
class RankFault : public Error {
 public:
  using Error::Error;
};

}  // namespace lockstep
