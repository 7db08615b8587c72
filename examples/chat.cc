// chat MODEL: streams a reply, and then feeds a text to one live request in pieces.

#include <array>
#include <iostream>

#include <lockstep/lockstep.h>

namespace {

void Print(const lockstep::Stream& /*stream*/, const lockstep::Output& output) {
  std::cout << output.text << std::flush;
  if (output.ending) std::cout << " [end of segment " << output.segment << "]\n";
}

void Ask(const lockstep::Llm& llm) {
  const std::array turns{lockstep::ChatTurn{.role = "user", .content = "Why is the sky blue?"}};
  const lockstep::Stream reply =
      llm.Submit(llm.ApplyChatTemplate(turns), {.max_tokens = 64, .temperature = 0.3F}, Print);
  reply.Wait();
  std::cout << "The seed " << reply.seed() << " gives this reply again.\n";
}

// No chunk waits for a reply before it is sent, and none computes the context again.
bool Dictate(const lockstep::Llm& llm) {
  const lockstep::Stream story =
      llm.Open(llm.Tokenize("Once upon a time"), {.max_tokens = 12, .temperature = 0}, Print);
  for (const char* piece : {". The next morning", ". In the end"}) {
    const lockstep::TokenIds chunk = llm.Tokenize(piece, /*add_special_tokens=*/false);
    if (story.Append(chunk) != lockstep::InputStatus::kQueued) return false;
  }
  story.EndInput();
  return story.Wait() == lockstep::Ending::kStop;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "Usage: chat MODEL\n";
    return 2;
  }
  const lockstep::Llm llm(argv[1]);
  Ask(llm);
  return Dictate(llm) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
