#pragma once

#include "checkpoint/config.h"
#include "models/blueprint.h"

// Each has a file in this folder and an entry in models/registry.cc, and throws ConfigError.
namespace lockstep {

Blueprint DescribeDeepSeekV3(const Config& config);
Blueprint DescribeDeepSeekV32(const Config& config);
Blueprint DescribeGemma3(const Config& stated);
Blueprint DescribeGemma4(const Config& config);
Blueprint DescribeGemma4Unified(const Config& config);
Blueprint DescribeGlm4Moe(const Config& config);
Blueprint DescribeGlm4MoeLite(const Config& config);
Blueprint DescribeGlm4vMoe(const Config& config);
Blueprint DescribeGlmMoeDsa(const Config& config);
Blueprint DescribeGptOss(const Config& config);
Blueprint DescribeGranite(const Config& config);
Blueprint DescribeGranite4(const Config& config);
Blueprint DescribeHyV3(const Config& config);
Blueprint DescribeLaguna(const Config& config);
Blueprint DescribeLfm2(const Config& config);
Blueprint DescribeLfm2Moe(const Config& config);
Blueprint DescribeLlama(const Config& config);
Blueprint DescribeMellum(const Config& config);
Blueprint DescribeMinicpm5Moe(const Config& config);
Blueprint DescribeMinimaxM2(const Config& config);
Blueprint DescribeMinistral3(const Config& config);
Blueprint DescribeMistral(const Config& config);
Blueprint DescribeMistral4(const Config& config);
Blueprint DescribeMuseGlimmer(const Config& config);
Blueprint DescribeNemotronH(const Config& config);
Blueprint DescribePhi3(const Config& config);
Blueprint DescribeQwen2(const Config& config);
Blueprint DescribeQwen25Vl(const Config& config);
Blueprint DescribeQwen3(const Config& config);
Blueprint DescribeQwen35(const Config& config);
Blueprint DescribeQwen35Moe(const Config& config);
Blueprint DescribeQwen3Moe(const Config& config);
Blueprint DescribeQwen3Next(const Config& config);
Blueprint DescribeQwen3Vl(const Config& config);
Blueprint DescribeQwen3VlMoe(const Config& config);
Blueprint DescribeQwen4(const Config& config);
Blueprint DescribeQwen4Exp(const Config& config);
Blueprint DescribeQwen4Moe(const Config& config);
Blueprint DescribeSeedOss(const Config& config);

}  // namespace lockstep
