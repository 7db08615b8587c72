#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "protocol/dialects/markup.h"
#include "protocol/dialects/prompt_writer.h"

// Lists the markups and the writers of prompts. To add one, declare its function here and put it in
// a list of registry.cc.
namespace lockstep {

const CallMarkup& DeepSeekV31Calls();
const CallMarkup& DeepSeekV32Calls();
const CallMarkup& DeepSeekV3Calls();
const CallMarkup& Gemma4Calls();
const CallMarkup& Glm45Calls();
const CallMarkup& Glm47Calls();
const CallMarkup& GraniteCalls();
const CallMarkup& HarmonyCalls();
const CallMarkup& HermesCalls();
const CallMarkup& Hy3Calls();
const CallMarkup& Hy3PreviewCalls();
const CallMarkup& KimiK2Calls();
const CallMarkup& Lfm2Calls();
const CallMarkup& LlamaJsonCalls();
const CallMarkup& MiniCpm5Calls();
const CallMarkup& MiniMaxM2Calls();
const CallMarkup& MistralCalls();
const CallMarkup& MistralListCalls();
const CallMarkup& MuseGlimmerCalls();
const CallMarkup& NemotronJsonCalls();
const CallMarkup& Phi4MiniCalls();
const CallMarkup& PythonicCalls();
const CallMarkup& Qwen4Calls();
const CallMarkup& QwenXmlCalls();
const CallMarkup& SeedOssCalls();

const ReasoningMarkup& DeepSeekR1Reasoning();
const ReasoningMarkup& DeepSeekV3Reasoning();
const ReasoningMarkup& Gemma4Reasoning();
const ReasoningMarkup& GlmReasoning();
const ReasoningMarkup& GraniteReasoning();
const ReasoningMarkup& HarmonyReasoning();
const ReasoningMarkup& Hy3PreviewReasoning();
const ReasoningMarkup& Hy3Reasoning();
const ReasoningMarkup& MiniMaxM2Reasoning();
const ReasoningMarkup& MistralReasoning();
const ReasoningMarkup& MistralTextReasoning();
const ReasoningMarkup& MuseGlimmerReasoning();
const ReasoningMarkup& NemotronReasoning();
const ReasoningMarkup& Qwen3Reasoning();
const ReasoningMarkup& SeedOssReasoning();

const PromptWriter& DeepSeekV32Prompts();
const PromptWriter& HarmonyPrompts();
const PromptWriter& MistralPrompts();
const PromptWriter& Qwen4Prompts();

// These two serve a model whose own markup is not known. No flag names them, and only a grammar
// makes a model write them: the first for a required call, and the second for a named one.
const CallMarkup& JsonListCalls();
const CallMarkup& BareArgumentsCalls();

// The markups that a flag can name, in the order of their ids.
std::vector<const CallMarkup*> CallMarkups();
std::vector<const ReasoningMarkup*> ReasoningMarkups();

// The values of --tool-call-parser and of --reasoning-parser, with commas between them.
std::string CallParserNames();
std::string ReasoningParserNames();

// These throw an Error that lists the known names if `name` is not among them.
const CallMarkup& FindCallMarkup(std::string_view name);
const ReasoningMarkup& FindReasoningMarkup(std::string_view name);

// The variant of `markup` whose token the vocabulary has, or else `markup`. Either may be null.
const CallMarkup* ChooseVariant(const CallMarkup* markup, const Tokenizer* tokenizer);
const ReasoningMarkup* ChooseVariant(const ReasoningMarkup* markup, const Tokenizer* tokenizer);

// The first markup that IsShownIn(`prompt`), or null if there is none.
const CallMarkup* DetectCallMarkup(std::string_view prompt);

// The first markup whose hints a template's `source` has, or null if there is none.
const CallMarkup* GuessCallMarkup(std::string_view source);

// The values of --tokenizer-mode.
std::vector<std::string_view> TokenizerModes();

// The writer that `mode` selects, or else the first that Suits() the model. Null if its template is
// to write its prompts.
const PromptWriter* FindPromptWriter(std::string_view mode, const TokenizerConfig& config,
                                     const Tokenizer* tokenizer, const CallMarkup* templated);

// The guarded tags of all markups, as one text.
std::string GuardedTags();

}  // namespace lockstep
