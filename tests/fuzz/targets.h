#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

// The fuzzers' targets: the parsers of what reaches a server from clients, checkpoints and launch
// lines.
//
// Each takes any bytes, and returns whether its parser accepted them. It catches only the type of
// error that the parser's callers expect, and CHECKs what must hold of the result.
namespace lockstep::fuzz {

// A request as it arrives on a connection. Where it is cut must make no difference.
bool Http(std::string_view input);
// A request's body. "_route" names the API, "_server" one of the dialects, and "_output" is what
// the model says; every reply and error must be JSON.
bool Requests(std::string_view input);
// A request's fields for a constraint, which is translated, compiled, and followed for a while.
bool Constraints(std::string_view input);
// Three bytes that choose the parsers for reasoning and tool calls, and then a model's output.
bool Calls(std::string_view input);

// A chat template.
bool Templates(std::string_view input);
// A tokenizer.json, or any of the files beside it.
bool Tokenizers(std::string_view input);
// A model's config.json, which is also read as its generation_config.json.
bool Configs(std::string_view input);
// A tekken.json or a tiktoken.model.
bool Ranks(std::string_view input);
// Mistral's params.json.
bool Params(std::string_view input);
// A safetensors file, the header of one, or an index.
bool Safetensors(std::string_view input);
// A file from torch.save, or the pickle inside one.
bool Pickles(std::string_view input);

// An argument of `lockstep serve` on each line. After a line "---" comes a file for --config.
bool Flags(std::string_view input);
// What a caller sends to the port for workers: frames, or the body of one.
bool Join(std::string_view input);

// Inputs that the targets accept.
using Seeds = std::vector<std::string>;
Seeds ListedSeeds(const char* target);  // From seeds.json.
Seeds HttpSeeds();
Seeds RequestSeeds();
Seeds ConstraintSeeds();
Seeds CallSeeds();
Seeds TemplateSeeds();
Seeds TokenizerSeeds();
Seeds ConfigSeeds();
Seeds RankSeeds();
Seeds ParamSeeds();
Seeds SafetensorsSeeds();
Seeds PickleSeeds();
Seeds FlagSeeds();
Seeds JoinSeeds();

struct Target {
  std::string_view name;
  bool (*run)(std::string_view input);
  Seeds (*seeds)();
};

inline constexpr auto kTargets = std::to_array<Target>({
    {"http", Http, HttpSeeds},
    {"requests", Requests, RequestSeeds},
    {"constraints", Constraints, ConstraintSeeds},
    {"calls", Calls, CallSeeds},
    {"templates", Templates, TemplateSeeds},
    {"tokenizers", Tokenizers, TokenizerSeeds},
    {"configs", Configs, ConfigSeeds},
    {"ranks", Ranks, RankSeeds},
    {"params", Params, ParamSeeds},
    {"safetensors", Safetensors, SafetensorsSeeds},
    {"pickles", Pickles, PickleSeeds},
    {"flags", Flags, FlagSeeds},
    {"join", Join, JoinSeeds},
});

}  // namespace lockstep::fuzz
