// The JVM turns SIGSEGV into exceptions and safepoints. Run from source, this also runs javac.
import java.util.*;
import java.util.stream.*;

public class Faults {
    static int endless(int depth) { return endless(depth + 1) + 1; }

    static long work(int seed) {
        long sum = 0;
        for (int n = 0; n < 200_000; n++) {
            String text = n % 5000 == 4999 ? null : Integer.toString(n * seed);
            try { sum += text.hashCode(); } catch (NullPointerException expected) { sum++; }
        }
        try { endless(0); } catch (StackOverflowError expected) { sum++; }
        return sum;
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println(IntStream.range(0, 40).parallel().mapToLong(Faults::work).sum());
        System.out.println(new ProcessBuilder(List.of("sh", "-c", "exit 3")).start().waitFor());
    }
}
