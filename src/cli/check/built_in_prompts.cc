#include "cli/check/prompts.h"

namespace lockstep::check {

// MakeCases alternates greedy and seeded sampling, so each kind of prompt gets both.
std::vector<Prompt> BuiltInPrompts() {
  return {
      {"chat: explain", "Why is the sea salty, while most lakes are not?"},
      {"chat: advise", "I have never cooked. Which three dishes should I learn first, and why?"},
      {"chat: arithmetic",
       "A train leaves at 9:40 and covers 150 km at 60 km/h. When does it arrive? Show your "
       "steps."},
      {"chat: story", "Tell a short story about a lighthouse keeper who is afraid of the dark."},
      {"edit: spelling",
       "Correct the spelling and repeat the text in full:\n\n\"The libary opens at nine on "
       "weekdays and at ten on Saturdays. Members may borow up to twelve books for three weeks, "
       "and can renew them twice unless another reader is waiting. Late returns cost nothing, but "
       "we ask you to bring the books back as soon as you can.\""},
      {"edit: replace",
       "Repeat this notice, with Thursday in place of Tuesday:\n\n\"The water will be turned off "
       "on Tuesday from eight until noon while the pipes in the cellar are replaced. Please fill a "
       "kettle the night before, and do not run the washing machine until the caretaker has said "
       "that the work is done.\""},
      {"edit: summarise",
       "Summarise in two sentences:\n\n\"Honeybees tell each other where to find flowers by "
       "dancing on the comb. The angle of the dance gives the direction relative to the sun, and "
       "its length gives the distance. Bees that follow the dancer also pick up the scent of the "
       "flowers, which guides them over the last few metres.\""},
      {"code: write", "Write a Python function that merges two sorted lists into one sorted list."},
      {"code: rename",
       "Rename the variable t to total and show the whole function:\n\n```python\ndef "
       "average_price(orders):\n    t = 0\n    for order in orders:\n        t += order.price * "
       "order.quantity\n    count = sum(order.quantity for order in orders)\n    return t / count "
       "if count else 0\n```"},
      {"code: query",
       "Given the tables customers(id, name, city) and orders(id, customer_id, amount), write an "
       "SQL query for the five cities with the highest sales."},
      {"json: extract",
       "Turn this into a JSON list of objects with the keys item, quantity and price: four "
       "notebooks at 2.50 each, ten pencils at 0.40, one stapler at 7.95 and two rulers at 1.20."},
      {"json: edit",
       "Set retries to 5 and return the whole JSON:\n\n{\"service\": \"billing\", \"port\": 8443, "
       "\"retries\": 3, \"timeouts\": {\"connect\": 2, \"read\": 30}, \"regions\": [\"north\", "
       "\"south\", \"west\"], \"verbose\": false}"},
  };
}

}  // namespace lockstep::check
