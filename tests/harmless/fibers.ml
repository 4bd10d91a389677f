(* OCaml 5 runs code under an effect handler on a fiber, whose stack starts at a few hundred bytes. *)
type _ Effect.t += Yield : int -> unit Effect.t

let rec fib n = if n < 2 then n else fib (n - 1) + fib (n - 2)

let sum_of_yields () =
  let sum = ref 0 in
  let effc (type a) : a Effect.t -> ((a, unit) Effect.Deep.continuation -> unit) option = function
    | Yield n -> Some (fun rest -> sum := !sum + n; Effect.Deep.continue rest ())
    | _ -> None
  in
  for _ = 1 to 100 do
    Effect.Deep.try_with (List.iter (fun n -> Effect.perform (Yield (fib n)))) [ 24; 25; 26 ] { effc }
  done;
  !sum

let () =
  let other = Domain.spawn sum_of_yields in
  let own = sum_of_yields () in
  Printf.printf "%d\n" (own + Domain.join other)
