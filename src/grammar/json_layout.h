#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lockstep::grammar {

// Learns how an output spaces and indents its JSON, in order to guess the white space to come. Text
// that is not JSON only makes the guesses worse.
class JsonLayout {
 public:
  void Read(std::string_view bytes);

  // The white space that is likely still to come before `next`.
  std::string GuessBefore(char next) const;

 private:
  void ReadOutsideString(char byte);
  void Learn(char next);

  bool in_string_ = false;
  bool escaped_ = false;
  char last_ = 0;       // The last character that was not white space.
  std::string spaces_;  // The white space since that character.
  std::string indent_;  // The indentation of the current line.

  std::string after_colon_ = " ";
  std::optional<std::string> after_comma_;  // The spaces after a comma within a line.
  std::string step_;                        // What a level adds to the indent.
  std::string broken_;                      // For each open bracket, whether a new line followed.
  bool breaks_objects_ = false;
  std::optional<bool> breaks_arrays_;
};

}  // namespace lockstep::grammar
