import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse.BodyHandlers;

/** Prints each page, or "failed". */
public class Get {
    public static void main(String[] urls) throws InterruptedException {
        HttpClient client = HttpClient.newHttpClient();
        for (String url : urls) {
            HttpRequest request = HttpRequest.newBuilder(URI.create(url)).build();
            try {
                System.out.println(client.send(request, BodyHandlers.ofString()).body());
            } catch (IOException error) {
                System.out.println("failed");
            }
        }
    }
}
