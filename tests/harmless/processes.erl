% Erlang's JIT runs each process on a small stack inside that process's heap.
-module(processes).
-export([main/0]).

fib(N) when N < 2 -> N;
fib(N) -> fib(N - 1) + fib(N - 2).

work(Seed) ->
    Sorted = lists:sort([erlang:phash2({Seed, N}) || N <- lists:seq(1, 500)]),
    erlang:phash2({fib(22), maps:from_keys(Sorted, Seed)}).

main() ->
    Parent = self(),
    Workers = [spawn(fun() -> Parent ! {self(), work(N)} end) || N <- lists:seq(1, 3000)],
    io:format("~p~n", [lists:sum([receive {Pid, Hash} -> Hash end || Pid <- Workers])]),
    halt().
