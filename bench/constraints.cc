#include <string>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "benchmarks.h"
#include "grammar/grammar_compiler.h"
#include "harness/transcript.h"
#include "statistics.h"
#include "workload.h"

namespace lockstep::bench {
namespace {

// The prompt names none of the keys, so only the grammar can draft them.
constexpr const char* kMessage =
    "Describe this order as JSON: Maria Lopez of Seville bought 3 lamps by card, not as a gift.";
constexpr const char* kSchema = R"({
  "type": "object",
  "properties": {
    "customer_full_legal_name": {"type": "string", "maxLength": 24},
    "shipping_address_city_or_town": {"type": "string", "maxLength": 24},
    "number_of_items_in_this_order": {"type": "integer", "minimum": 0, "maximum": 99},
    "method_of_payment_used_at_checkout": {"enum": ["card", "cash", "transfer"]},
    "should_be_wrapped_as_a_gift": {"type": "boolean"},
    "customer_agreed_to_receive_the_newsletter": {"type": "boolean"}
  },
  "required": ["customer_full_legal_name", "shipping_address_city_or_town",
               "number_of_items_in_this_order", "method_of_payment_used_at_checkout",
               "should_be_wrapped_as_a_gift", "customer_agreed_to_receive_the_newsletter"],
  "additionalProperties": false
})";

}  // namespace

void BenchmarkConstraints(const ServiceOptions& options, int rounds) {
  Server server(options);
  const GrammarCompiler compiler(*server.model.tokenizer, server.model.executor->info().vocab_size);
  const std::vector<TokenId> prompt = ChatPrompt(server.model, kMessage);
  const auto run = [&](bool constrained, bool drafting, int max_tokens) {
    Request request{.prompt = {prompt},
                    .sampling = {.temperature = 0},
                    .stopping = {.max_tokens = max_tokens, .ignore_eos = !constrained}};
    if (!drafting) request.num_speculative_tokens = 0;
    if (constrained) {
      request.grammar = compiler.Start({.kind = Constraint::Kind::kJsonSchema, .text = kSchema},
                                       server.model.eos_tokens);
    }
    return test::Serve(server.engine, {&request, 1}, 1).front();
  };

  const test::Transcript expected = run(true, false, 300);
  const int tokens = Count(expected.tokens);
  LogDebug("{}", expected.text);
  Series masked;
  Series speedup;
  Series first_token;
  for (int round = 0; round < rounds; ++round) {
    const auto [free, constrained] =
        TimePair(round, [&] { run(false, false, tokens); }, [&] { run(true, false, tokens); });
    masked.Add(constrained / free);

    test::Transcript reply;
    const auto [plain, drafted] =
        TimePair(round, [&] { run(true, false, 300); }, [&] { reply = run(true, true, 300); });
    if (const auto difference = test::Difference(reply, expected)) {
      throw Error("Speculation changed the reply: {}.", *difference);
    }
    speedup.Add(plain / drafted);

    for (int turn = 0; turn < 6; ++turn) {
      const auto [without, with] =
          TimePair(turn, [&] { run(false, true, 1); }, [&] { run(true, true, 1); });
      first_token.Add(with / without);
    }
  }

  fmt::print("\nA cached schema with long keys on {}, {} tokens, {} rounds\n", options.model,
             tokens, rounds);
  fmt::print("  time with masks / without         {}\n", masked.Summary(3));
  fmt::print("  speed-up with speculation         {}\n", speedup.Summary(2));
  fmt::print("  time to first token / without     {}\n", first_token.Summary(3));
}

}  // namespace lockstep::bench
