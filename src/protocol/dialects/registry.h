#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "protocol/dialects/markup.h"
#include "protocol/dialects/prompt_writer.h"

// Lists the markups and the writers of prompts. To add one, declare its function here and put it in
// a list of registry.cc.
namespace lockstep {

const CallMarkup& HarmonyCalls();
const CallMarkup& HermesCalls();
const CallMarkup& LlamaJsonCalls();
const CallMarkup& PythonicCalls();
const CallMarkup& QwenXmlCalls();

const ReasoningMarkup& DeepSeekR1Reasoning();
const ReasoningMarkup& HarmonyReasoning();
const ReasoningMarkup& Qwen3Reasoning();

const PromptWriter& HarmonyPrompts();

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

// The first markup that IsShownIn(`prompt`), or null if there is none.
const CallMarkup* DetectCallMarkup(std::string_view prompt);

// The first writer that Suits() a model, or null if its template is to write its prompts.
const PromptWriter* FindPromptWriter(const TokenizerConfig& config, const Tokenizer* tokenizer,
                                     const CallMarkup* templated);

// The guarded tags of all markups, as one text.
std::string GuardedTags();

}  // namespace lockstep
