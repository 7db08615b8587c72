#include "executor/executor_options.h"

#include <array>

#include "base/ids.h"

namespace lockstep {

std::string_view NameOf(Quantization quantization) {
  constexpr std::array kNames{"none", "int8", "int4", "fp8"};
  return kNames.at(ToIndex(quantization));
}

}  // namespace lockstep
