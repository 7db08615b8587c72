#include "ops/cpu/isa.h"

#include <array>
#include <string>

#if defined(__aarch64__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

#include "base/error.h"
#include "base/ids.h"
#include "base/system.h"

namespace lockstep::cpu {
namespace {

// The name that $LOCKSTEP_ISA uses: "avx512" for "avx512+vnni".
std::string_view FamilyOf(Isa isa) { return NameOf(isa).substr(0, NameOf(isa).find('+')); }

}  // namespace

std::string_view NameOf(Isa isa) {
  constexpr std::array kNames{"scalar",           "avx2", "avx512",      "avx512+vnni",
                              "avx512+vnni+bf16", "neon", "neon+dotprod"};
  return kNames.at(ToIndex(isa));
}

std::vector<Isa> SupportedIsas() {
  std::vector<Isa> isas{Isa::kScalar};
#if defined(__x86_64__)
  // Every CPU with AVX2 and FMA has F16C.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return isas;
  isas.push_back(Isa::kAvx2);
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
      !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl")) {
    return isas;
  }
  isas.push_back(Isa::kAvx512);
  if (!__builtin_cpu_supports("avx512vnni")) return isas;
  isas.push_back(Isa::kAvx512Vnni);
  if (__builtin_cpu_supports("avx512bf16")) isas.push_back(Isa::kAvx512Bf16);
#elif defined(__aarch64__)
  isas.push_back(Isa::kNeon);
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) isas.push_back(Isa::kNeonDot);
#endif
  return isas;
}

Isa ChooseIsa() {
  const std::vector<Isa> isas = SupportedIsas();
  const auto wanted = GetEnv("LOCKSTEP_ISA");
  if (!wanted) return isas.back();

  std::string offered;
  for (auto isa = isas.rbegin(); isa != isas.rend(); ++isa) {
    if (FamilyOf(*isa) == *wanted) return *isa;
    if (FamilyOf(*isa) == NameOf(*isa)) offered += fmt::format("{}, ", NameOf(*isa));
  }
  throw ConfigError("LOCKSTEP_ISA is '{}', which this CPU cannot run. Set it to {}or unset it.",
                    *wanted, offered);
}

}  // namespace lockstep::cpu
